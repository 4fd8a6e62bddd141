# Save as .github/workflows/release.yml. Pushing the tag v1.2.3 then releases the chart in deploy/chart,
# and its companion, as version 1.2.3: to GHCR, and to a Helm repository on GitHub Pages.
#
# Create the branch gh-pages first, and have Pages serve it. For the registry alone, leave out
# the second checkout, the input "args" and the last step.
name: Release the chart

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    concurrency: release # each run adds to the index of the one before
    permissions:
      contents: write # to commit to gh-pages
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          path: source
      - uses: actions/checkout@v5
        with:
          ref: gh-pages
          path: site

      # A registry takes only lower-case names.
      - name: Name the release
        id: names
        run: |
          owner=${GITHUB_REPOSITORY_OWNER,,}
          {
            echo "version=${GITHUB_REF_NAME#v}"
            echo "registry=oci://ghcr.io/$owner/charts"
            echo "url=https://$owner.github.io/${GITHUB_REPOSITORY#*/}"
          } >> "$GITHUB_OUTPUT"

      - uses: crdsplit/crdsplit@main # pin a tag or a commit
        with:
          command: package
          chart: source/deploy/chart
          version: ${{ steps.names.outputs.version }}
          app-version: ${{ github.ref_name }}
          dependency-update: "true"
          push: ${{ steps.names.outputs.registry }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
          args: |
            --destination=site
            --index
            --url=${{ steps.names.outputs.url }}

      - name: Publish the Helm repository
        working-directory: site
        run: |
          git add --all
          git diff --cached --quiet && exit
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git commit -m "Release $GITHUB_REF_NAME"
          git push
