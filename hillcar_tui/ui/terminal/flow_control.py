"""Decides when the next frame may be sent, so that frames never queue up on a slow connection.

Each frame is followed by a cursor position query. The reply acknowledges the frame, and the intervals
between replies give the bandwidth. The round-trip time is measured separately, so that latency alone does
not lower the frame rate.
"""

import threading
from collections import deque
from typing import NamedTuple

UNLIMITED_BYTES_PER_SECOND = 1e9
UNACKNOWLEDGED_BYTES_PER_SECOND = 100_000.0
"""The rate limit for a terminal that has never replied: 800 kbit/s."""
MULTIPLEXED_BYTES_PER_SECOND = 25_000.0
"""The rate limit when tmux replies in place of the terminal, so the bandwidth is unknown: 200 kbit/s."""
MAX_BURST_SECONDS = 0.25
"""How much unused rate limit can accumulate. Only a sustained stream fills a buffer, not a burst."""
RETRY_INTERVAL_SECONDS = 2.0
"""The frame interval after a reply timeout. A reply to a later frame shows that they were lost."""
REPLY_TOLERANCE_SECONDS = 0.05
"""A reply times out this long after its predicted time."""
MAX_UTILIZATION = 0.95
MIN_SAMPLE_BYTES = 1000
"""Only a larger frame is used to estimate the bandwidth."""
MAX_UNMEASURED_BYTES = 8 * MIN_SAMPLE_BYTES
"""The limit on unacknowledged bytes before the first bandwidth estimate."""
MAX_BYTES_AFTER_TIMEOUT = 2 * MIN_SAMPLE_BYTES
"""The limit on unacknowledged bytes after a reply timeout."""
SAMPLE_WEIGHT = 0.3
"""The weight of the newest sample in the moving average of the seconds per byte."""
TAG_COUNT = 16


class SentFrame(NamedTuple):
    tag: int
    send_time: float
    byte_count: int


class FlowController:
    def __init__(self, max_bytes_per_second: float | None = None) -> None:
        """`max_bytes_per_second` is a rate limit that applies regardless of the estimated bandwidth."""
        self._rate_limit = max_bytes_per_second or UNLIMITED_BYTES_PER_SECOND
        self._bandwidth = UNLIMITED_BYTES_PER_SECOND
        self._round_trip_seconds: float | None = None
        self._in_flight_frames: deque[SentFrame] = deque(maxlen=10 * TAG_COUNT)
        self._last_reply_time = 0.0
        self._drain_time = 0.0
        """When the connection will have transmitted every frame, at the estimated bandwidth."""
        self._rate_limit_time = 0.0
        """When the rate limit allows the next frame."""
        self._last_tag = 0
        self._lock = threading.Lock()

    @property
    def has_received_reply(self) -> bool:
        return self._round_trip_seconds is not None

    @property
    def is_awaiting_reply(self) -> bool:
        return bool(self._in_flight_frames) and self.has_received_reply

    @property
    def _is_bandwidth_measured(self) -> bool:
        return self._bandwidth != UNLIMITED_BYTES_PER_SECOND

    def record_frame(self, byte_count: int, now: float) -> int:
        """Record a frame of `byte_count` bytes, and return the tag for the query that follows it."""
        with self._lock:
            self._last_tag = (self._last_tag + 1) % TAG_COUNT
            frame = SentFrame(self._last_tag, now, byte_count)
            self._in_flight_frames.append(frame)
            self._extend_drain_time(frame)

            rate_limit = self._rate_limit
            if not self.has_received_reply:
                rate_limit = min(rate_limit, UNACKNOWLEDGED_BYTES_PER_SECOND)
            start_time = max(self._rate_limit_time, now - MAX_BURST_SECONDS)
            self._rate_limit_time = start_time + byte_count / rate_limit
            return frame.tag

    def record_reply(self, tag: int, now: float) -> None:
        """Acknowledge the frame with `tag`, and update the round-trip time and the bandwidth."""
        with self._lock:
            tags = [frame.tag for frame in self._in_flight_frames]
            if not tags:
                return
            lost_reply_count = tags.index(tag) if tag in tags else 0
            for _ in range(lost_reply_count):
                self._in_flight_frames.popleft()
            frame = self._in_flight_frames.popleft()

            round_trip_seconds = min(self._round_trip_seconds or float("inf"), now - frame.send_time)
            self._round_trip_seconds = round_trip_seconds
            if frame.byte_count > MIN_SAMPLE_BYTES and lost_reply_count == 0:
                start_time = max(frame.send_time + round_trip_seconds, self._last_reply_time)
                self._update_bandwidth(frame.byte_count, now - start_time)

            self._last_reply_time = now
            self._drain_time = now - round_trip_seconds
            for pending_frame in self._in_flight_frames:
                self._extend_drain_time(pending_frame)

    def get_delay(self, now: float) -> float:
        """Return the seconds until the next frame may be sent. A reply may shorten the delay."""
        with self._lock:
            send_time = max(self._drain_time, self._rate_limit_time)
            if self._is_stalled(now):
                send_time = max(send_time, self._in_flight_frames[-1].send_time + RETRY_INTERVAL_SECONDS)
            return send_time - now

    def _extend_drain_time(self, frame: SentFrame) -> None:
        transmission_seconds = frame.byte_count / self._bandwidth / MAX_UTILIZATION
        self._drain_time = max(self._drain_time, frame.send_time) + transmission_seconds

    def _update_bandwidth(self, byte_count: int, seconds: float) -> None:
        seconds = max(seconds, byte_count / UNLIMITED_BYTES_PER_SECOND)
        if self._is_bandwidth_measured:
            seconds_per_byte = (1 - SAMPLE_WEIGHT) / self._bandwidth + SAMPLE_WEIGHT * seconds / byte_count
            self._bandwidth = 1 / seconds_per_byte
        else:
            self._bandwidth = byte_count / seconds

    def _is_stalled(self, now: float) -> bool:
        """Return whether too many bytes are unacknowledged by a terminal that has replied before."""
        if not self._in_flight_frames or self._round_trip_seconds is None:
            return False
        pending_bytes = sum(frame.byte_count for frame in self._in_flight_frames)
        if not self._is_bandwidth_measured and pending_bytes > MAX_UNMEASURED_BYTES:
            return True
        oldest_frame = self._in_flight_frames[0]
        start_time = max(oldest_frame.send_time + self._round_trip_seconds, self._last_reply_time)
        expected_reply_time = start_time + oldest_frame.byte_count / self._bandwidth
        return now > expected_reply_time + REPLY_TOLERANCE_SECONDS and pending_bytes > MAX_BYTES_AFTER_TIMEOUT
