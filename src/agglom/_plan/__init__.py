"""The one place that picks a route, from the rule's traits, the sizes, the device and the memory."""
