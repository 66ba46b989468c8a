"""Memory that keeps itself: capture, distillation, compaction, and the models that they ask."""
