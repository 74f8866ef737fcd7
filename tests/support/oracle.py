"""The public API on the PyTorch reference: adds `out=` and the in-place ops to it."""

from tensormove import reference


def __getattr__(name):
    return getattr(reference, name)


def _with_out(function):
    def run(*args, out=None, **kwargs):
        result = function(*args, **kwargs)
        return result if out is None else out.copy_(result)

    return run


def _in_place(function):
    return lambda input, *args, **kwargs: input.copy_(function(input.clone(), *args, **kwargs))


roll = _with_out(reference.roll)
shift = _with_out(reference.shift)
roll_ = _in_place(reference.roll)
shift_ = _in_place(reference.shift)
shift_append_ = _in_place(reference.shift_append)
temporal_shift_ = _in_place(reference.temporal_shift)
