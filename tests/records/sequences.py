import torch
from support.calls import call, data, floats, table

from .record import Record, Refusal, draw_float, draw_shape


def plain_seqlen2spatial(input, bias=None, residual=None, size=None, memory_format=None):
    tokens = input if bias is None else input + bias
    if residual is not None and residual.ndim == 3:
        tokens, residual = tokens + residual, None
    height, width = size or residual.shape[2:]
    image = tokens.reshape(len(input), height, width, input.shape[2]).permute(0, 3, 1, 2)
    return image if residual is None else image + residual


def plain_spatial2seqlen(input):
    return input.movedim(1, -1).flatten(1, -2)


def _draw_seqlen2spatial(rng, elements):
    batch, channels, height, width = draw_shape(rng, 4, elements)
    tokens, image = (batch, height * width, channels), (batch, channels, height, width)
    options = {}
    if rng.random() < 0.5:
        options["bias"] = floats(channels, dtype=draw_float(rng))
    residual = rng.choice([None, image, image, tokens])
    if residual:
        options["residual"] = floats(*residual, dtype=draw_float(rng))
    input = floats(*tokens) if options else data(*tokens)
    if residual is not image or rng.random() < 0.2:
        options["size"] = (height, width)
    memory_format = rng.choice([None, None, torch.contiguous_format, torch.channels_last])
    return call.seqlen2spatial(input, **options, memory_format=memory_format)


def _draw_spatial2seqlen(rng, elements):
    return call.spatial2seqlen(data(*draw_shape(rng, rng.randint(3, 5), elements)))


_TOKENS = floats(2, 6, 4)

RECORDS = [
    Record(
        "seqlen2spatial",
        plain=plain_seqlen2spatial,
        samples=[
            call.seqlen2spatial(floats(2, 6, 5), floats(5), floats(2, 5, 2, 3)),
            call.seqlen2spatial(data(2, 6, 4), size=(3, 2)),
            call.seqlen2spatial(data(2, 6, 3), size=[2, 3], memory_format=torch.channels_last),
            call.seqlen2spatial(_TOKENS, residual=_TOKENS, size=(2, 3)),
            call.seqlen2spatial(_TOKENS, floats(4), size=(1, 6)),
            call.seqlen2spatial(_TOKENS, floats(4), _TOKENS, (2, 3), torch.contiguous_format),
            call.seqlen2spatial(floats(2, 0, 3), floats(3), floats(2, 3, 0, 2)),
        ],
        draw=_draw_seqlen2spatial,
        resized=lambda k: call.seqlen2spatial(
            floats(2 + k, (7 + k) * (13 + k), 20), floats(20), floats(2 + k, 20, 7 + k, 13 + k)
        ),
        refusals=[
            Refusal(call.seqlen2spatial(_TOKENS), (TypeError, ValueError), "size"),
            Refusal(call.seqlen2spatial(_TOKENS, None, _TOKENS), (TypeError, ValueError), "size"),
            Refusal(call.seqlen2spatial(_TOKENS, size=(2, 5)), ValueError, "5"),
            Refusal(call.seqlen2spatial(_TOKENS, size=(-2, -3)), ValueError, "-2"),
            Refusal(call.seqlen2spatial(floats(6, 4), size=(2, 3)), ValueError, "6, 4"),
            Refusal(call.seqlen2spatial(_TOKENS, floats(5), size=(2, 3)), ValueError, "5"),
            Refusal(call.seqlen2spatial(_TOKENS, None, floats(2, 5, 2, 3)), ValueError, "5"),
            Refusal(call.seqlen2spatial(_TOKENS, None, floats(2, 4, 2, 3), (3, 2)), ValueError),
            Refusal(call.seqlen2spatial(_TOKENS, table([1] * 4), size=(2, 3)), TypeError, "bias"),
            Refusal(
                call.seqlen2spatial(data(2, 6, 4, dtype=torch.int32), floats(4), size=(2, 3)),
                TypeError,
                "(?i)int",
            ),
        ],
    ),
    Record(
        "spatial2seqlen",
        plain=plain_spatial2seqlen,
        samples=[
            call.spatial2seqlen(data(2, 5, 2, 3)),
            call.spatial2seqlen(data(2, 3, 4)),
            call.spatial2seqlen(data(1, 2, 3, 2, 2)),
            call.spatial2seqlen(data(2, 1, 2, 3)),
            call.spatial2seqlen(data(2, 3, 0, 2)),
        ],
        draw=_draw_spatial2seqlen,
        resized=lambda k: call.spatial2seqlen(data(2 + k, 20 + k, 7 + k, 13 + k)),
        refusals=[Refusal(call.spatial2seqlen(data(7)), ValueError, "7")],
    ),
]
