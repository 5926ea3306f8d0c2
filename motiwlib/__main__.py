"""`python -m motiwlib` is `motiw`."""

from motiwlib.cli import main

if __name__ == "__main__":
    main()
