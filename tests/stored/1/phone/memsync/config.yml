role: child
remote: git@example.invalid:you/memory.git
device: phone
exclude:
- '*.draft.md'
