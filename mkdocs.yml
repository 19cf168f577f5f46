site_name: vcl
site_description: Contrastive learning on video
strict: true

theme:
  name: readthedocs
  navigation_depth: 2

extra_css:
  - styles/tables.css

markdown_extensions:
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - install.md
  - tutorial.md
  - Guides:
      - guides/prepare.md
      - guides/lists.md
      - guides/pictures.md
      - guides/pretrain.md
      - guides/search.md
      - guides/classify.md
      - guides/timelines.md
      - guides/cut.md
      - guides/serve.md
      - guides/duplicates.md
      - guides/audio-and-text.md
      - guides/localize.md
      - guides/track.md
      - guides/visualize.md
      - guides/models.md
      - guides/methods.md
      - guides/protocols.md
      - guides/scale.md
      - guides/scripting.md
  - Reference:
      - reference/commands.md
      - reference/recipes.md
      - reference/recipe-keys.md
      - reference/tracker-keys.md
      - reference/results.md
      - reference/python.md
      - reference/formats.md
      - glossary.md
      - troubleshooting.md
      - benchmarks.md
  - Working on vcl:
      - extending.md
      - architecture.md
      - development.md
