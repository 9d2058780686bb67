"""Choosing a device and holding it: its pool, its cached plans, profiles and settings."""
