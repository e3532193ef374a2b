"""The file format of `wattif record`, which the recorder writes and the simulator reads."""
