"""DeepSeek Harness: wiring in, taking over from the Node plugins, and the bridge that serves it."""
