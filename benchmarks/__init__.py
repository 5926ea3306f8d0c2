"""Speed beside peers (`speed_*`) and accuracy on known answers (`accuracy_*`)."""
