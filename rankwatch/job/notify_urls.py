"""The URLs of --notify-url. Each holds a secret, so none is ever shown whole."""

from urllib.parse import urlsplit


def is_web_hook(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def public_name(url: str) -> str:
    """A web hook's host, or a service's scheme: its host may be a token."""
    return urlsplit(url).hostname or "" if is_web_hook(url) else url.partition(":")[0]


def check_url(url: str) -> str:
    if is_web_hook(url):
        is_valid = bool(urlsplit(url).hostname) and not any(letter.isspace() for letter in url)
    else:
        import apprise

        is_valid = apprise.Apprise().add(url)
    if not is_valid:
        raise ValueError(
            "give a web hook's https:// address, or a URL that Apprise knows, such as slack:// or mailto://"
        )
    return url
