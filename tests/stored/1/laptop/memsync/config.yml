role: primary
remote: git@example.invalid:you/memory.git
device: laptop
trash:
  keepDays: 0
capture:
  enabled: true
