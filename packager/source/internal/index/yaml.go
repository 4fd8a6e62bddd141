package index

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// mappingKey matches a line that starts with a plain or simply quoted key, and
// gives the key and the value.
var mappingKey = regexp.MustCompile(
	`^(?:([\w.][\w./+ -]*?)|"([^"\\]*)"|'([^']*)')[ \t]*:(?:[ \t]+(?:#.*|(.*?)))?\s*$`)

func splitKey(text []byte) (key, value string, ok bool) {
	match := mappingKey.FindSubmatch(text)
	if match == nil {
		return "", "", false
	}
	return string(match[1]) + string(match[2]) + string(match[3]), string(match[4]), true
}

// yamlScanner follows the indentation of block-style YAML:
//
//	entries:
//	  NAME:             chartIndent
//	  - version: 1.2.3  itemIndent for the dash, fieldIndent for the key
//
// Of a wanted chart's items it keeps the lines of the fields in Entry, and
// gives only those to the YAML parser.
type yamlScanner struct {
	wanted map[string]bool
	index  *Index

	sawEntries, inEntries                bool
	chartIndent, itemIndent, fieldIndent int
	// chart is the name of the wanted chart being read, or empty.
	chart string
	// item holds the lines kept of the current entry, and keeping is set within a field that is kept.
	item    []byte
	keeping bool
}

func scanYAML(in *bufio.Reader, wanted map[string]bool, index *Index) error {
	s := &yamlScanner{wanted: wanted, index: index}
	for {
		line, err := in.ReadSlice('\n')
		if irregular := s.line(line); irregular != nil {
			return irregular
		}
		// The rest of a line that outgrows the buffer matters only in a field that is kept.
		for errors.Is(err, bufio.ErrBufferFull) {
			if s.chart != "" && s.keeping {
				return ErrIrregular
			}
			_, err = in.ReadSlice('\n')
		}
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return err
		case s.sawEntries:
			return s.endItem()
		default:
			return ErrIrregular
		}
	}
}

func indentation(line []byte) int {
	n := 0
	for n < len(line) && line[n] == ' ' {
		n++
	}
	return n
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 || text[0] == '#' }

func isDash(text []byte) bool { return text[0] == '-' && (len(text) == 1 || text[1] <= ' ') }

func (s *yamlScanner) line(line []byte) error {
	indent := indentation(line)
	if s.chart == "" && s.chartIndent > 0 && indent > s.chartIndent {
		return nil // Most lines end here.
	}
	text := line[indent:]
	switch {
	case isBlank(text):
		return nil
	case indent == 0:
		return s.topLevel(text)
	case !s.inEntries:
		return nil
	case s.chartIndent == 0 || indent <= s.chartIndent && !isDash(text):
		return s.beginChart(indent, text)
	case s.chart == "":
		return nil
	}
	return s.inChart(indent, line)
}

func (s *yamlScanner) topLevel(text []byte) error {
	key, value, ok := splitKey(text)
	if !ok {
		if s.chart != "" && !bytes.HasPrefix(text, []byte("...")) {
			return ErrIrregular
		}
		return nil
	}
	s.inEntries = key == "entries"
	if s.inEntries && value != "" && value != "{}" {
		return ErrIrregular
	}
	s.sawEntries = s.sawEntries || s.inEntries
	return s.endChart()
}

func (s *yamlScanner) beginChart(indent int, text []byte) error {
	name, value, ok := splitKey(text)
	if !ok && (s.chartIndent == 0 || s.chart != "") {
		return ErrIrregular
	}
	if err := s.endChart(); err != nil || !ok {
		return err
	}
	if s.chartIndent == 0 {
		s.chartIndent = indent
	}
	if indent == s.chartIndent && s.index.begin(name, s.wanted) {
		if value != "" && value != "[]" {
			return ErrIrregular
		}
		s.chart, s.itemIndent = name, 0
	}
	return nil
}

func (s *yamlScanner) inChart(indent int, line []byte) error {
	text := line[indent:]
	if isDash(text) && (s.itemIndent == 0 || indent == s.itemIndent) {
		if err := s.endItem(); err != nil {
			return err
		}
		s.itemIndent, s.fieldIndent = indent, 0
		// What follows the dash is the item's first line.
		line[indent] = ' '
		indent = indentation(line)
		text = line[indent:]
		if isBlank(text) {
			return nil
		}
	}
	if s.fieldIndent == 0 {
		s.fieldIndent = indent
	}
	if s.itemIndent == 0 || indent < s.fieldIndent {
		return ErrIrregular
	}
	if indent == s.fieldIndent && !isDash(text) {
		key, _, ok := splitKey(text)
		// What is not a simple key is left for the parser to judge.
		s.keeping = !ok || key == "version" || key == "digest" || key == "urls"
	}
	if s.keeping {
		s.item = append(s.item, line...)
	}
	if len(s.item) > maxParsed {
		return ErrIrregular
	}
	return nil
}

func (s *yamlScanner) endChart() error {
	err := s.endItem()
	s.chart = ""
	return err
}

func (s *yamlScanner) endItem() error {
	if len(s.item) == 0 {
		return nil
	}
	var entry Entry
	err := yaml.Unmarshal(s.item, &entry)
	s.item, s.keeping = s.item[:0], false
	if err == nil {
		s.index.add(s.chart, entry)
	} else if !isMistyped(err) {
		return ErrIrregular
	}
	return nil
}
