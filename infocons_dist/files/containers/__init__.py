"""Files that hold many scenes: videos, TIFF stacks, archives and Parquet tables. Each scene is a member."""
