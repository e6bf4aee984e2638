name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Allow the tests their user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  build:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: check
    runs-on: ubuntu-24.04 # The executable takes nothing from this system, and the build checks which glibc it needs.
    timeout-minutes: 30
    env:
      CI: "true"
      # The packed OpenSSL looks for its configuration under the cache. On a user's host only root may write there.
      XDG_CACHE_HOME: /opt/tfstages-build
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Check that the tag names the version
        run: |
          version=$(python -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but pyproject.toml has version $version."
            exit 1
          fi
      - name: Set up
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          sudo install -d -o "$(id -u)" "$XDG_CACHE_HOME"
          python -m venv .venv
          .venv/bin/pip install -q -e ".[dev]" build twine
      - name: Build the wheel, the sdist and the executable
        run: |
          .venv/bin/python -m build
          .venv/bin/twine check --strict dist/*
          .venv/bin/python release/executable.py
      - name: Test the executable that will be released
        run: .venv/bin/pytest -n0 -m long tests/e2e/test_executable.py
        env:
          TFSTAGES_TEST_EXECUTABLE: dist/tfstages-linux-x86_64
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  # A job of its own, so that no dependency ever runs beside a token that can write.
  release:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
      - name: Attach the files to a draft release
        run: |
          sha256sum tfstages-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" \
            --notes "CHANGELOG.md lists the changes." tfstages-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
