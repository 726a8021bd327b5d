"""Episodes to a SequenceExample's wire format, and back."""
