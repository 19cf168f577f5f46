"""The verb `predict` classifies new videos with a fine-tuned model, or by the names of the classes."""
