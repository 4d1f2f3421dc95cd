"""Times tensorwright beside its peers, on inputs that it makes: `python dev.py bench --help`."""
