"""The netSave keys."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Interface, ip_address, ip_interface

from pc_sysinstall.config.model import Network
from pc_sysinstall.config.values import Scope, matching

# Whether each uses DHCP, and whether SLAAC.
_AUTOMATIC = {
    "auto-dhcp": (True, False),
    "ipv6-slaac": (False, True),
    "auto-dhcp-slaac": (True, True),
}
_INTERFACE = matching(r"\w[\w.-]{0,14}", "the name of a network interface")


def parse_network(scope: Scope) -> Network:
    method = scope.get("netSaveDev", str.lower, "auto-dhcp-slaac")
    interfaces = () if method in _AUTOMATIC else scope.words("netSaveDev", _INTERFACE)
    for (key, interface), line in scope.lines.items():
        is_address = key in ("netSaveIP", "netSaveMask", "netSaveIPv6")
        if is_address and not (interface in interfaces if interface else len(interfaces) == 1):
            scope.remarks.error(line.number, f"{key} needs netSaveDev=NIC to name its interface")

    def both(v4_key: str, v6_key: str) -> tuple[str, ...]:
        v4 = scope.words(v4_key, lambda text: str(IPv4Address(text)))
        return v4 + scope.words(v6_key, lambda text: str(IPv6Address(text)))

    network = Network(
        {interface: _addresses(scope, interface) for interface in interfaces},
        *_AUTOMATIC.get(method, (True, True)),
        routers=both("netSaveDefaultRouter", "netSaveIPv6DefaultRouter"),
        name_servers=both("netSaveNameServer", "netSaveIPv6NameServer"),
    )
    fixed = [ip_interface(address) for each in network.addresses.values() for address in each]
    for router in map(ip_address, network.routers):
        is_judged = fixed and all(network.addresses.values()) and not router.is_link_local
        if is_judged and not any(router in address.network for address in fixed):
            key = "netSaveDefaultRouter" if router.version == 4 else "netSaveIPv6DefaultRouter"
            scope.remarks.error(scope.number(key), f"{router} is on no interface's network")
    return network


def _addresses(scope: Scope, interface: str) -> tuple[str, ...]:
    """Nothing means that the interface configures itself."""

    def index(key: str) -> str:
        return interface if scope.number(key, interface) else ""

    def prefix_length(mask: str) -> str:
        return str(IPv4Network(f"0.0.0.0/{mask}").prefixlen)

    def with_prefix(text: str) -> str:
        return str(IPv6Interface(text if "/" in text else f"{text}/64"))

    v4 = scope.get("netSaveIP", lambda text: str(IPv4Address(text)), "", index("netSaveIP"))
    length = scope.get("netSaveMask", prefix_length, "", index("netSaveMask"))
    if v4 and not scope.number("netSaveMask", index("netSaveMask")):
        scope.remarks.error(scope.number("netSaveIP", index("netSaveIP")), "netSaveMask is missing")
    v6 = scope.get("netSaveIPv6", with_prefix, "", index("netSaveIPv6"))
    return (*[f"{v4}/{length}"] * bool(v4 and length), *[v6] * bool(v6))
