"""`python -m dsh_memsync`."""

from dsh_memsync.cli import main

if __name__ == "__main__":
    main()
