// Package manifest finds, compares and edits Kubernetes objects in YAML text.
//
// The head of a document is its apiVersion, kind and metadata, and its body is the rest. A CRD can
// be megabytes of body under a few lines of head, so the package parses the head and leaves the body
// as text for as long as it can. To protect a CRD is to give it the annotations that keep Helm and
// Argo CD from deleting it.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrSyntax marks text that is not a stream of YAML objects.
var ErrSyntax = errors.New("broken YAML")

// Depth says how much of each document a parse checks.
type Depth bool

const (
	// Whole checks that all of the text is well-formed.
	Whole Depth = true
	// Heads trusts the bodies.
	Heads Depth = false
)

// Parse returns the objects in a template's output, divided as Helm divides them.
func Parse(text string, depth Depth) ([]Object, error) {
	return parseStream(text, strings.TrimSpace, depth)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// ParseFile is Parse for a file in crds/. That may have a byte order mark and any line ends, and
// may also be a stream of JSON values.
func ParseFile(data string, depth Depth) ([]Object, error) {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), data) // Bad input becomes U+FFFD.
	if strings.Contains(text, "\r") {
		text = lineEnds.Replace(text)
	}
	if values, ok := jsonStream(text); ok {
		text = strings.Join(values, "\n---\n")
	}
	return parseStream(text, trimBlankLines, depth)
}

// Documents divides text at each line that starts with three dashes.
func Documents(text string) []string {
	rest, startsWithDashes := strings.CutPrefix(strings.TrimLeft(text, " \t\r\n"), "---")
	if !startsWithDashes {
		return slices.Collect(strings.SplitSeq(text, "\n---")) // Split would search the text twice.
	}
	space := text[:len(text)-len(rest)-len("---")]
	return slices.AppendSeq([]string{space}, strings.SplitSeq(rest, "\n---"))
}

func parseStream(text string, trim func(string) string, depth Depth) ([]Object, error) {
	var all []Object
	documents := Documents(text)
	for i, untrimmed := range documents {
		doc := trim(untrimmed)
		objects, err := parseDocument(doc, depth)
		if err != nil {
			fromHere := strings.Join(documents[i:], "\n")[strings.Index(untrimmed, doc):]
			return nil, syntaxError(err, strings.Count(text, "\n")-strings.Count(fromHere, "\n"))
		}
		all = append(all, objects...)
	}
	return all, nil
}

// trimBlankLines keeps the indentation of the first line that has any text.
func trimBlankLines(doc string) string {
	doc = strings.TrimRight(doc, " \t\n")
	firstText := len(doc) - len(strings.TrimLeft(doc, " \t\n"))
	return doc[strings.LastIndexByte(doc[:firstText], '\n')+1:]
}

// jsonStream returns each value of a stream of JSON objects, in a form that YAML can read.
func jsonStream(text string) (values []string, ok bool) {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		var tree any
		if err := decoder.Decode(&tree); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		// Encoding it again removes the escapes that YAML lacks, such as \/ and surrogate pairs.
		plain, _ := json.Marshal(tree)
		values = append(values, string(plain))
	}
}

// decodeJSON keeps the digits of each number.
func decodeJSON(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	err := decoder.Decode(&tree)
	return tree, err
}

// parserError matches the message of the YAML parser, and captures its line and its reason.
var parserError = regexp.MustCompile(`(?s)^.*?yaml: (?:line (\d+): )?(.*)$`)

// syntaxError counts the error's line from the start of the whole text.
func syntaxError(err error, linesBefore int) error {
	line, reason := 0, err.Error()
	if match := parserError.FindStringSubmatch(reason); match != nil {
		line, _ = strconv.Atoi(match[1]) // The parser names no line where it is the first.
		reason = match[2]
	}
	return fmt.Errorf("line %d: %w: %s", linesBefore+max(line, 1), ErrSyntax, strings.Join(strings.Fields(reason), " "))
}
