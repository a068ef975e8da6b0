"""`python -m lprm`, the form that `torchrun` and `deepspeed` launch."""

from lprm.cli import main

if __name__ == "__main__":
    main()
