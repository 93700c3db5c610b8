"""Refuses to look up Google's hosts. Python loads this into every process that has this folder on its path."""

import sys


def _refuse_google(event, arguments):
    if event == "socket.getaddrinfo" and ("google" in str(arguments[0]) or str(arguments[0]).startswith("169.254.")):
        raise RuntimeError(f"A test tried to reach {arguments[0]}.")


sys.addaudithook(_refuse_google)
