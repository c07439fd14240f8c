"""The three ways to reach a target, behind one interface: local, agent and plain."""
