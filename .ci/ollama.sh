# Installs Ollama from conda-forge and names it in WORKBENCH_TEST_OLLAMA. Source this file.
# Where micromamba is missing, or cannot get it, the tests that need Ollama skip.

if [ -z "${WORKBENCH_TEST_OLLAMA:-}" ] && command -v micromamba >/dev/null; then
  ollama_prefix="${XDG_CACHE_HOME:-$HOME/.cache}/workbench-ci/ollama"
  if [ -x "$ollama_prefix/bin/ollama" ] ||
    micromamba create --yes --quiet --prefix "$ollama_prefix" -c conda-forge 'ollama=*=cpu*'; then
    export WORKBENCH_TEST_OLLAMA="$ollama_prefix/bin/ollama"
  else
    echo "Ollama could not be installed: its test will skip." >&2
  fi
fi
