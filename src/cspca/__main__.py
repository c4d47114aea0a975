"""`python -m cspca`, which is also what torchrun starts."""

from cspca.cli import main

if __name__ == "__main__":
    main()
