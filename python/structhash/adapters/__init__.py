"""One module for each compiler whose objects structhash reads. None is imported until needed."""
