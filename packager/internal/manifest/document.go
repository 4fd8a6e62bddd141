// Package manifest finds, compares and edits Kubernetes objects in YAML text.
// A CRD can be megabytes of schema under a few lines of metadata, so the
// package parses the head of a document and leaves the rest as bytes.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// ErrSyntax marks text that is not a stream of YAML objects.
var ErrSyntax = errors.New("broken YAML")

// fileText decodes a file as YAML parsers do, whatever its byte order mark, and
// ends its lines with a newline.
func fileText(data []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad input becomes U+FFFD
	text := chartfile.Text(decoded)
	if strings.Contains(text, "\r") {
		return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	}
	return text
}

// Depth says how much of each document a parse checks.
type Depth bool

const (
	// Whole checks that all of the text is well-formed.
	Whole Depth = true
	// Heads trusts what follows each object's kind and metadata.
	Heads Depth = false
)

// Parse returns the objects in a template's output, divided as Helm divides them.
func Parse(text string, depth Depth) ([]Object, error) {
	return objects(text, strings.TrimSpace, depth)
}

// ParseFile is Parse for a file in crds/, which may also be a stream of JSON values.
func ParseFile(data []byte, depth Depth) ([]Object, error) {
	text := fileText(data)
	if values, ok := jsonStream(text); ok {
		text = strings.Join(values, "\n---\n")
	}
	return objects(text, trimBlankLines, depth)
}

// Documents divides text at each line that starts with three dashes.
func Documents(text string) []string {
	if rest, ok := strings.CutPrefix(strings.TrimLeft(text, " \t\r\n"), "---"); ok {
		return append([]string{text[:len(text)-len(rest)-3]}, strings.Split(rest, "\n---")...)
	}
	return strings.Split(text, "\n---")
}

func objects(text string, trim func(string) string, depth Depth) ([]Object, error) {
	var all []Object
	offset := 0
	for _, raw := range Documents(text) {
		offset += strings.Index(text[offset:], raw[:min(len(raw), 64)])
		doc := trim(raw)
		found, err := parseDocument(doc, depth)
		if err != nil {
			before := text[:offset+strings.Index(raw, doc)]
			return nil, syntaxError(err, strings.Count(before, "\n"))
		}
		all = append(all, found...)
		offset += len(raw)
	}
	return all, nil
}

// trimBlankLines keeps the indentation of the first line that has any text.
func trimBlankLines(doc string) string {
	doc = strings.TrimRight(doc, " \t\n")
	first := len(doc) - len(strings.TrimLeft(doc, " \t\n"))
	return doc[strings.LastIndexByte(doc[:first], '\n')+1:]
}

func jsonStream(text string) ([]string, bool) {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, false
	}
	var values []string
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		// JSON has escapes that YAML lacks, such as \/ and surrogate pairs.
		tree, err := decodeJSON(value)
		if err != nil {
			return nil, false
		}
		plain, _ := json.Marshal(tree)
		values = append(values, string(plain))
	}
}

// decodeJSON keeps each number's digits.
func decodeJSON(data []byte) (tree any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&tree)
	return tree, err
}

var yamlLine = regexp.MustCompile(`(?s)^.*?yaml: (?:line (\d+): )?(.*)$`)

// syntaxError counts the error's line from the start of the whole text.
func syntaxError(err error, linesBefore int) error {
	line, reason := 1, err.Error()
	if match := yamlLine.FindStringSubmatch(reason); match != nil {
		line, _ = strconv.Atoi(match[1])
		reason = match[2]
	}
	return fmt.Errorf("line %d: %w: %s", linesBefore+max(line, 1), ErrSyntax, strings.Join(strings.Fields(reason), " "))
}
