"""The classical position controllers, `scripted: geometric` and `scripted: indi`."""
