"""The track finder for drift tubes, straws and drift chambers. Its tracks also take the pixels and strips they pass."""
