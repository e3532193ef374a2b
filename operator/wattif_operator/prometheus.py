"""A client for Prometheus range queries, which the carbon source and `wattif calibrate` use."""

from dataclasses import dataclass

import aiohttp
import msgspec
import numpy as np

from wattif.energy.power import Floats
from wattif.errors import InputError, WattifError
from wattif.reading.urls import split_server_url


class PrometheusError(WattifError):
    """The server did not answer, or refused."""


@dataclass(frozen=True)
class Samples:
    """One series, without NaN and infinite values."""

    labels: dict[str, str]
    timestamps: Floats
    values: Floats


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: list[_Series]


class _Answer(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""


class Prometheus:
    """A user and password may be part of the URL. They are never shown, or sent to a proxy."""

    def __init__(self, url: str, timeout_seconds: float = 120) -> None:
        if (parts := split_server_url(url)) is None:
            raise InputError("expected a URL such as http://prometheus:9090")
        self.address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._url = f"{url.rstrip('/')}/api/v1/query_range"
        self._timeout = aiohttp.ClientTimeout(total=timeout_seconds)

    async def query_range(self, query: str, start: float, end: float, step_seconds: float) -> list[Samples]:
        params = {"query": query, "start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step_seconds:.3f}"}
        try:
            async with (
                aiohttp.ClientSession(timeout=self._timeout) as session,
                session.get(self._url, params=params) as response,
            ):
                body = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = "timed out" if isinstance(error, TimeoutError) else getattr(error, "strerror", None)
            cause = cause or type(error).__name__  # The error's own text may quote the password.
            raise PrometheusError(f"no answer from Prometheus at {self.address}: {cause}") from error
        try:
            answer = msgspec.json.decode(body, type=_Answer)
            found = [_samples(series) for series in answer.data.result] if answer.data else []
        except (msgspec.DecodeError, ValueError):
            raise PrometheusError(
                f"{self.address} did not answer as Prometheus does (HTTP {response.status} {response.reason})"
            ) from None
        if answer.status != "success":
            raise PrometheusError(f"Prometheus at {self.address} refused {query!r}: {answer.error}")
        return [samples for samples in found if len(samples.values)]


def _samples(series: _Series) -> Samples:
    points = np.array([(timestamp, float(value)) for timestamp, value in series.values]).reshape(-1, 2)
    timestamps, values = points[np.isfinite(points[:, 1])].T
    return Samples(series.metric, timestamps.copy(), values.copy())
