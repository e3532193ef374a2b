"""The scheduler extender: runs wattif's plugins for a stock kube-scheduler, which calls it over HTTP.

`server` starts it, `service` makes the decisions, and `http_server` and `grpc_server` carry them.
`render` writes the config that points kube-scheduler at it.
"""
