"""CRPS beside TabICLv2's published figures."""
