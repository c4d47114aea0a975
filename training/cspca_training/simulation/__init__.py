"""Simulated lesions, for insertion in training, and whole simulated exams."""
