"""The new system's network, through systemd-networkd."""

from ipaddress import ip_address, ip_interface

from pc_sysinstall.config.model import Network
from pc_sysinstall.target import Target


def network_files(network: Network) -> dict[str, str]:
    if not network.addresses:
        return {"80-wired.network": _file("Type=ether\nKind=!*", network, (), network.routers)}
    routers: dict[str, list[str]] = {name: [] for name in network.addresses}
    for router in network.routers:
        near = (
            name
            for name, addresses in network.addresses.items()
            if any(ip_address(router) in ip_interface(address).network for address in addresses)
        )
        routers[next(near, next(iter(routers)))].append(router)
    return {
        f"70-{name}.network": _file(f"Name={name}", network, addresses, tuple(routers[name]))
        for name, addresses in network.addresses.items()
    }


def _file(
    match: str, network: Network, addresses: tuple[str, ...], routers: tuple[str, ...]
) -> str:
    lines = [
        *("[Match]", match, "", "[Network]"),
        f"DHCP={'ipv4' if network.uses_dhcp and not addresses else 'no'}",
        f"IPv6AcceptRA={'yes' if network.uses_slaac and not addresses else 'no'}",
        *(f"Address={address}" for address in addresses),
        *(f"Gateway={router}" for router in routers),
        *(f"DNS={server}" for server in network.name_servers),
    ]
    return "\n".join(lines) + "\n"


def configure_network(target: Target, network: Network) -> None:
    for name, text in network_files(network).items():
        target.write(f"etc/systemd/network/{name}", text)
    target.run("systemctl", "enable", "systemd-networkd.service", "systemd-resolved.service")
    target.link("etc/resolv.conf", "../run/systemd/resolve/stub-resolv.conf")
