"""The one dock that leads from slides to exports."""
