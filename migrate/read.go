package migrate

import (
	"archive/zip"
	"bytes"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/spillway/spillway/internal/ruledoc"
)

func (im *importer) readFile(file File) {
	var found bool
	faults := len(im.faults)
	switch {
	case len(file.Data) > maxSize:
		im.fail(file.Name, "larger than 8 MiB, the limit for a file to import")
	case bytes.HasPrefix(file.Data, []byte("PK\x03\x04")):
		found = im.readZip(file)
	default:
		found = im.readText(file)
	}
	switch {
	case found || len(im.faults) > faults:
	case im.opts.From != "":
		im.fail(file.Name, "holds no %s rules", im.opts.From)
	default:
		im.fail(file.Name, "holds no rules to import; expected Sentinel's JSON, or YAML or properties with keys under resilience4j, hystrix or plugins.circuitbreaker")
	}
}

// readZip reads a Nacos export, which has a file for each data ID.
func (im *importer) readZip(file File) (found bool) {
	archive, err := zip.NewReader(bytes.NewReader(file.Data), int64(len(file.Data)))
	if err != nil {
		im.fail(file.Name, "%v", err)
		return false
	}
	left, faults := maxSize, len(im.faults)
	for _, entry := range archive.File {
		if len(im.faults) > faults {
			break
		}
		if entry.FileInfo().IsDir() || strings.HasPrefix(path.Base(entry.Name), ".") { // Nacos's own metadata
			continue
		}
		name := file.Name + "/" + entry.Name
		data, err := unzip(entry, left+1)
		if left -= len(data); err != nil {
			im.fail(name, "%v", err)
		} else if left < 0 {
			im.fail(file.Name, "unpacks to more than 8 MiB, the limit for a file to import")
			break
		} else {
			found = im.readExported(File{name, data}) || found
		}
	}
	return found
}

func unzip(entry *zip.File, limit int) ([]byte, error) {
	r, err := entry.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, int64(limit)))
}

var ruleWords = regexp.MustCompile(`resilience4j|hystrix|circuitbreaker|"(resource|qps|avgRt|maxThread|highest\w+|triggerCount)"`)

// readExported reads one of the many files in an export. Most are not ours, and
// may be in any syntax.
func (im *importer) readExported(file File) bool {
	im.wrappers++
	defer func() { im.wrappers-- }()
	if im.wrappers > maxWrappers {
		im.fail(file.Name, "exports are nested too deep")
		return false
	}
	found := ruleWords.Match(file.Data) && im.readText(file)
	if !found {
		im.warn(file.Name, "%s holds no rules and is skipped", path.Base(file.Name))
	}
	return found
}

var (
	startsAsJSON       = regexp.MustCompile(`^(?:\s|//.*\n|/\*(?s:.*?)\*/)*[\[{]`)
	startsAsProperties = regexp.MustCompile(`^(?:\s|[#!].*\n)*[^\s:=#]+[ \t]*=`)
)

// readText reports whether file holds rules of a format that is wanted.
func (im *importer) readText(file File) bool {
	data, err := ruledoc.UTF8(file.Data)
	if err != nil {
		im.fail(file.Name, "%v", err)
		return false
	}
	if max(bytes.Count(data, []byte("\n")), bytes.Count(data, []byte(","))) > maxItems {
		im.fail(file.Name, "more than %d lines or items, the limit for a file to import", maxItems)
		return false
	}
	// Comments are often in a legacy encoding. A name that is, is refused later.
	text := strings.ToValidUTF8(string(data), string(badByte))
	text = strings.ReplaceAll(text, "\n\ufeff", "\n") // files joined end to end
	var documents []document
	switch {
	case strings.EqualFold(path.Ext(file.Name), ".properties") || startsAsProperties.MatchString(text):
		documents = im.readProperties(file.Name, text)
	case startsAsJSON.MatchString(text):
		return im.readJSON(file.Name, text)
	default:
		documents = im.readYAML(file.Name, text)
	}
	return im.addDocuments(file.Name, documents)
}

const badByte = '\uFFFD'

// checkName refuses a name that could never match the one in the user's code.
func (im *importer) checkName(place, name string) {
	switch {
	case name == "":
		im.fail(place, "a name is empty")
	case strings.ContainsRune(name, badByte):
		im.fail(place, "the name %.60q is not UTF-8; save the file as UTF-8", name)
	}
}
