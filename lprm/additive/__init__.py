"""A small additive model that is fitted by likelihood. It sees what the pinball loss cannot, such as rare events."""
