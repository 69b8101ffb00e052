package spillway_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spillway/spillway/rulefile"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

// files returns the text of the repository's files with this extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension {
			return err
		}
		text, err := os.ReadFile(path)
		found[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("looking for %s files: %v", extension, err)
	}
	return found
}

func unspaced(code string) string { return strings.Join(strings.Fields(code), " ") }

// A yaml block is a rule file. A go block is a whole file, or part of one in the
// repository.
func TestSamplesInTheDocsWork(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, unspaced(text))
	}
	for page, text := range files(t, ".md") {
		for _, at := range codeBlock.FindAllStringSubmatchIndex(text, -1) {
			language, code := text[at[2]:at[3]], text[at[4]:at[5]]
			var err error
			switch excerpt := unspaced(code); {
			case language == "yaml":
				_, err = rulefile.Parse([]byte(code))
			case language != "go", slices.ContainsFunc(sources, func(s string) bool { return strings.Contains(s, excerpt) }):
			case strings.HasPrefix(code, "package "):
				err = vet(t, code)
			default:
				err = fmt.Errorf("no Go file holds this code:\n%s", code)
			}
			if err != nil {
				t.Errorf("%s:%d: %v", page, 1+strings.Count(text[:at[0]], "\n"), err)
			}
		}
	}
}

func vet(t *testing.T, code string) error {
	path := filepath.Join(t.TempDir(), "sample.go")
	if err := os.WriteFile(path, []byte(code), 0o600); err != nil {
		return err
	}
	if out, err := exec.CommandContext(t.Context(), "go", "vet", path).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for page, text := range pages {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(text string) (slugs []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return slugs
}
