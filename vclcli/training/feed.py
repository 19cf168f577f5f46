"""Fits a recipe's batches to the data and the machine."""

from vclcli.data.batches import TrainingBatches
from vclcli.data.clips import ClipReader
from vclcli.data.loader import worker_count
from vclcli.data.prepared import Sample
from vclcli.data.sampling import ClipSampler
from vclcli.support.report import log
from vclcli.training.recipe import Recipe


def training_batches(recipe: Recipe, samples: list[Sample], sampler: ClipSampler) -> TrainingBatches:
    settings = recipe.run
    reader = ClipReader(samples, settings.clip_frames, settings.fps, settings.short_side)
    batch_size = min(settings.batch_size, len(samples))
    if batch_size < settings.batch_size:
        log.info(
            "With %d training samples, a batch holds %d, not %d.", batch_size, batch_size, settings.batch_size
        )
    decoded_gb = int(reader.lengths.clip(reader.frames).sum()) * reader.frame_bytes() / 1e9
    if decoded_gb <= settings.memory_gb:
        reader.keep_in_memory()
        workers = 0
        log.info("The frames take %.2f GB, and are held in memory.", decoded_gb)
    else:
        workers = worker_count(reader, 2 * batch_size, settings.workers)
        log.info("The frames would take %.2f GB, and stream from disk (workers: %d).", decoded_gb, workers)
    return TrainingBatches(
        reader, sampler, recipe.augmentation, settings.size, batch_size, settings.seed, workers
    )
