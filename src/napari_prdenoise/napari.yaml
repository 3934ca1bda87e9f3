name: napari-prdenoise
display_name: PR Denoise
categories: ["Image Processing"]
contributions:
  commands:
    - id: napari-prdenoise.denoise
      title: Denoise
      python_name: napari_prdenoise.widgets.denoise.widget:DenoiseWidget
    - id: napari-prdenoise.finetune
      title: Fine-tune
      python_name: napari_prdenoise.widgets.finetune.widget:FineTuneWidget
    - id: napari-prdenoise.compare
      title: Compare
      python_name: napari_prdenoise.widgets.compare.widget:CompareWidget
    - id: napari-prdenoise.batch
      title: Batch
      python_name: napari_prdenoise.widgets.batch.widget:BatchWidget
    - id: napari-prdenoise.cell
      title: Open the cell sample
      python_name: napari_prdenoise.samples:cell
    - id: napari-prdenoise.tissue
      title: Open the tissue sample
      python_name: napari_prdenoise.samples:tissue
    - id: napari-prdenoise.camera
      title: Open the photograph sample
      python_name: napari_prdenoise.samples:camera
  widgets:
    - command: napari-prdenoise.denoise
      display_name: Denoise
    - command: napari-prdenoise.finetune
      display_name: Fine-tune
    - command: napari-prdenoise.compare
      display_name: Compare
    - command: napari-prdenoise.batch
      display_name: Batch
  menus:
    napari/layers/filter:
      - command: napari-prdenoise.denoise
    napari/layers/measure:
      - command: napari-prdenoise.compare
  sample_data:
    - command: napari-prdenoise.cell
      key: cell
      display_name: Cell (simulated shot noise)
    - command: napari-prdenoise.tissue
      key: tissue
      display_name: Stained tissue, RGB (simulated shot noise)
    - command: napari-prdenoise.camera
      key: camera
      display_name: Photograph (simulated Gaussian noise)
