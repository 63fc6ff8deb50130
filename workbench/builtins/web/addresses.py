"""Which addresses web_fetch may connect to. Nothing here touches the network."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Older Pythons call the first three global. The last is a cloud's own, inside public space.
_NOT_PUBLIC = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32"))
)


def is_public(address: str) -> bool:
    ip = _unwrapped(address)
    if ip.version == 6 and ip not in _UNICAST:
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in each for each in _NOT_PUBLIC)


def is_listed(host: str, port: int, address: str, entries: Sequence[str]) -> bool:
    """Whether an entry names the host, the host and port, or a network with the address."""
    host = host.lower().rstrip(".")
    written = f"[{host}]" if ":" in host else host
    for entry in entries:
        try:
            if _unwrapped(address) in ip_network(entry, strict=False):
                return True
        except ValueError:
            if entry.lower() in (written, f"{written}:{port}"):
                return True
    return False


def _unwrapped(address: str) -> IPv4Address | IPv6Address:
    """An IPv6 address that only carries an IPv4 one is judged by that."""
    ip = ip_address(address)
    if isinstance(ip, IPv4Address):
        return ip
    if ip in _NAT64:
        return IPv4Address(ip.packed[-4:])
    return ip.ipv4_mapped or ip.sixtofour or ip
