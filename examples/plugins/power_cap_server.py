"""A remote plugin. It keeps each node under the CPU share that its label allows, and fills nodes up to it.

Nothing here needs Python: any language can generate these two stubs from extender.proto.

python examples/plugins/power_cap_server.py 127.0.0.1:50051 &
wattif replay --cluster examples/plugins/cluster.yaml --workload examples/plugins/workload.csv \
    --config examples/plugins/power-cap.yaml
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from wattif_extender.proto import extender_pb2 as pb
from wattif_extender.proto import extender_pb2_grpc as stubs


def percent_of_cap(request: pb.Request, node: pb.Node) -> float:
    """How much of what the node may use it would be using, with the pod on it."""
    cap = float(node.labels.get(request.params["capLabel"], 100))
    allowed = node.allocatable["cpu"] * cap / 100
    return 100 * (node.requested["cpu"] + request.pod.requests["cpu"]) / max(allowed, 1)


class PowerCap(stubs.ExtenderServicer):
    def Filter(self, request: pb.Request, context: grpc.ServicerContext) -> pb.FilterResponse:
        response = pb.FilterResponse()
        for node in request.nodes:
            if percent_of_cap(request, node) <= 100:
                response.node_names.append(node.name)
            else:
                response.refusals[node.name].reasons.append("node(s) would pass their power cap")
        return response

    def Score(self, request: pb.Request, context: grpc.ServicerContext) -> pb.ScoreResponse:
        scores = [
            pb.NodeScore(name=node.name, score=int(percent_of_cap(request, node))) for node in request.nodes
        ]
        return pb.ScoreResponse(scores=scores)


if __name__ == "__main__":
    address = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:50051"
    server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.max_receive_message_length", 32 * 2**20)])
    stubs.add_ExtenderServicer_to_server(PowerCap(), server)
    server.add_insecure_port(address)
    server.start()
    print(f"listening on {address}", flush=True)
    server.wait_for_termination()
