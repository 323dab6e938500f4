import numpy as np

from trackfit.core.maths.random import next_uniform, next_uniforms, stream_of

# The first outputs of Vigna's splitmix64.c from the state 1234567.
PUBLISHED = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]


def test_a_stream_is_splitmix64_whether_drawn_singly_or_at_once():
    stream = stream_of(1234567)
    with np.errstate(over="ignore"):
        drawn = [*next_uniforms(stream, 2), next_uniform(stream), *next_uniforms(stream, 1)]
    np.testing.assert_allclose(drawn, np.array(PUBLISHED, float) / 2**64, rtol=1e-14)
