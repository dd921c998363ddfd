"""LoRA fine-tuning over token trees."""
