"""The paper's experiments on LPRM-101."""
