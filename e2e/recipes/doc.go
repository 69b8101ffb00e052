// Package recipes holds the code of docs/recipes.md, so that it is compiled and
// tested against the real frameworks. Copy a recipe; do not import it.
package recipes
