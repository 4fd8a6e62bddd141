package compat

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apicel "k8s.io/apiserver/pkg/cel"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// optionalOldSelf ends the text of a rule that also runs when there is no old value.
const optionalOldSelf = " (with optionalOldSelf)"

var (
	// celToken matches a string, a comment, a word or a run of spaces in a CEL rule.
	celToken = regexp.MustCompile(`(?s)""".*?"""|'''.*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//[^\n]*\n|\w+|\s+`)
	// unchanged matches the rule that makes a value immutable.
	unchanged = regexp.MustCompile(`^(self ?== ?oldSelf|oldSelf ?== ?self)$`)
)

// rules compares the CEL rules of two schemas.
func (f findings) rules(before, after *schema) {
	was, is := rulesOf(before), rulesOf(after)
	for _, rule := range missing(is, was) {
		// The API server runs a rule that mentions oldSelf on updates only.
		updatesOnly := mentions(rule, "oldSelf") && !strings.HasSuffix(rule, optionalOldSelf)
		switch {
		case unchanged.MatchString(rule):
			f.add(FieldImmutable, "now immutable: %s", rule)
		case updatesOnly:
			f.add(FieldImmutable, "now immutable, except as this rule allows: %s", rule)
		default:
			f.add(RuleAdded, "CEL rule added or rewritten: %s", rule)
		}
	}
	for _, rule := range missing(was, is) {
		f.add(ValidationLoosened, "CEL rule removed: %s", rule)
	}
}

func rulesOf(s *schema) (rules []string) {
	for _, validation := range s.XValidations {
		rules = append(rules, ruleText(validation))
	}
	return rules
}

// ruleText returns a rule on one line, however it was wrapped.
func ruleText(validation v1.ValidationRule) string {
	rule := celToken.ReplaceAllStringFunc(strings.TrimSpace(validation.Rule), func(token string) string {
		if strings.TrimSpace(token) == "" {
			return " "
		}
		return token
	})
	if validation.OptionalOldSelf != nil && *validation.OptionalOldSelf {
		rule += optionalOldSelf
	}
	return rule
}

// mentions reports whether a rule has a variable or a field of this name.
func mentions(rule, name string) bool {
	escaped, _ := apicel.Escape(name)
	return slices.ContainsFunc(celToken.FindAllString(rule, -1), func(token string) bool {
		return token == name || token == escaped
	})
}

// defaultConflict reports a field whose new default, or lack of one, may break a check of an
// object that it lies in. The API server tests a default only against the field's own schema.
func (w schemaWalk) defaultConflict(before, after *schema) {
	was, is := canonical(before.Default), canonical(after.Default)
	parent, isField := w.parent()
	if was == is || !isField {
		return
	}
	change := transition("default", was, is)
	most := parent.after.MaxProperties
	if was == "" && most != nil && int(*most) < len(parent.after.Properties) {
		w.add(DefaultConflicts, "%s, which counts towards maxProperties", change)
	}
	for depth, outer := range w.above {
		way := w.above[depth:]
		for _, rule := range keptRules(outer) {
			reaches := !slices.ContainsFunc(way, func(step ancestor) bool { return !mentions(rule.Rule, step.field) })
			if reaches && (len(way) > 1 || !w.holdsWithDefault(rule, parent)) {
				w.add(DefaultConflicts, "%s, which this rule reads: %s", change, ruleText(rule))
			}
		}
		branches := combinationsOf(outer.after)
		for _, name := range sortedKeys(branches, nil) {
			if strings.Contains(strings.Join(branches[name], ""), strconv.Quote(parent.field)) {
				w.add(DefaultConflicts, "%s, which a branch of %s tests", change, name)
			}
		}
	}
}

// keptRules returns the rules that an object had before and still has. A new rule is a change
// of its own.
func keptRules(object ancestor) []v1.ValidationRule {
	old := rulesOf(object.before)
	return filter(object.after.XValidations, func(rule v1.ValidationRule) bool {
		return slices.Contains(old, ruleText(rule))
	})
}

// holdsWithDefault reports whether a rule is sure to hold for an object that leaves the field
// out. That is known only if the rule reads no other field.
func (w schemaWalk) holdsWithDefault(rule v1.ValidationRule, object ancestor) bool {
	for name := range object.after.Properties {
		if name != object.field && mentions(rule.Rule, name) {
			return false
		}
	}
	field := object.after.Properties[object.field]
	alone, err := apiserver.Compile(&schema{
		Type:         "object",
		Properties:   map[string]schema{object.field: *w.folds.expand(&field)},
		XValidations: v1.ValidationRules{rule},
	})
	if err != nil {
		return false
	}
	value := map[string]any{}
	alone.Prune(value)
	return len(alone.Validate(context.Background(), value)) == 0
}
