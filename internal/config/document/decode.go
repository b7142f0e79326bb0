package document

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

const (
	// maxEntries is more addresses than fit in an object that the API server will store.
	maxEntries = 100_000
	// maxFaults stops the decoding of a document that is wrong throughout. Nobody would read more.
	maxFaults = 100
)

// Decode fills a struct from a node by its json tags, and returns every unknown field, repeated key and value of the
// wrong type. A field of type *Node takes anything.
func Decode[T any](n *Node, target *T) []Fault {
	d := decoder{root: reflect.TypeFor[T]()}
	d.value(n, reflect.ValueOf(target).Elem(), "")
	return d.faults
}

// DecodeLoosely is Decode for formats that never passed through an API server, in which a number or a boolean may
// stand for its own text.
func DecodeLoosely[T any](n *Node, target *T) []Fault {
	d := decoder{root: reflect.TypeFor[T](), loose: true}
	d.value(n, reflect.ValueOf(target).Elem(), "")
	return d.faults
}

type decoder struct {
	root   reflect.Type
	loose  bool
	faults []Fault
}

var (
	nodeType  = reflect.TypeFor[*Node]()
	typeNames = map[Type]string{
		Null: "nothing", Bool: "a boolean", Number: "a number", String: "a string", List: "a list", Map: "a map",
	}
)

func (d *decoder) fail(line int, path string, cause reason.Reason, detail, fix string) {
	d.faults = append(d.faults, Fault{Line: line, Path: path, Why: reason.Why{Reason: cause, Detail: detail, Fix: fix}})
}

func (d *decoder) mismatch(n *Node, path, want, fix string) {
	got := typeNames[n.Type]
	if scalar := n.Type == Bool || n.Type == Number || n.Type == String; scalar && !strings.Contains(path, "password") {
		got = "the" + strings.TrimPrefix(got, "a") + " " + Quote(n.Text)
	}
	d.fail(n.Line, path, WrongType, fmt.Sprintf("wants %s, but has %s", want, got), fix)
}

func (d *decoder) value(n *Node, v reflect.Value, path string) {
	if len(d.faults) >= maxFaults {
		return
	}
	switch kind := v.Kind(); {
	case v.Type() == nodeType:
		v.Set(reflect.ValueOf(n))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(n, v.Elem(), path)
	case kind == reflect.Slice:
		d.list(n, v, path)
	case kind == reflect.String:
		d.text(n, v, path)
	case kind == reflect.Bool:
		d.boolean(n, v, path)
	case kind == reflect.Int64:
		d.integer(n, v, path)
	case n.Type == List:
		d.mismatch(n, path, "a map", `remove the "- " before its fields`)
	case n.Type != Map:
		d.mismatch(n, path, "a map", `write its fields below it as "key: value", with a space after the colon`)
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, f := range d.distinct(n, path) {
			entry := reflect.New(v.Type().Elem()).Elem()
			d.value(f.Value, entry, path+"["+Quote(f.Key)+"]")
			v.SetMapIndex(reflect.ValueOf(f.Key), entry)
		}
	default:
		d.structure(n, v, path)
	}
}

func (d *decoder) list(n *Node, v reflect.Value, path string) {
	switch {
	case n.Type != List:
		d.mismatch(n, path, "a list", `put each entry on its own line, after a plain dash and a space: "- "`)
	case len(n.Items) > maxEntries:
		d.fail(n.Line, path, TooLarge, fmt.Sprintf("has %d entries, past the limit of %d", len(n.Items), maxEntries),
			"split the object")
	default:
		v.Set(reflect.MakeSlice(v.Type(), len(n.Items), len(n.Items)))
		for i, item := range n.Items {
			d.value(item, v.Index(i), path+"["+strconv.Itoa(i)+"]")
		}
	}
}

func (d *decoder) text(n *Node, v reflect.Value, path string) {
	switch {
	case n.Type == String, d.loose && n.Type != List && n.Type != Map:
		v.SetString(n.String())
	case n.Type == Null:
		d.mismatch(n, path, "a string", `remove it, or put the value in quotes ("" if it is meant to be empty)`)
	case n.Type == List:
		d.mismatch(n, path, "a string", "give one value, without brackets or a further dash")
	default:
		d.mismatch(n, path, "a string", "put the value in quotes")
	}
}

func (d *decoder) boolean(n *Node, v reflect.Value, path string) {
	value, known := yamlBools[n.Text]
	switch {
	case n.Type == Bool:
		v.SetBool(value)
	case known:
		d.mismatch(n, path, "true or false", "remove the quotes")
	default:
		d.mismatch(n, path, "true or false", "write one of the two")
	}
}

var leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

func (d *decoder) integer(n *Node, v reflect.Value, path string) {
	value, whole := wholeNumber(n.Text)
	switch {
	case n.Type == Number && leadingZero.MatchString(n.Text):
		d.fail(n.Line, path, WrongType, Quote(n.Text)+" starts with a zero, which makes a number octal in YAML",
			"remove the zero")
	case n.Type == Number && whole:
		v.SetInt(value)
	case n.Type == String && whole:
		d.mismatch(n, path, "an integer", "remove the quotes")
	default:
		d.mismatch(n, path, "an integer", "write a whole number of at most 18 digits, with no unit")
	}
}

func wholeNumber(text string) (int64, bool) {
	if value, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 0, 64); err == nil {
		return value, true
	}
	// Tools that know only floating point write 4200000000 as 4.2e+09.
	value, ok := finiteNumber(text)
	return int64(value), ok && value == math.Trunc(value) && math.Abs(value) < 1<<53
}

func finiteNumber(text string) (float64, bool) {
	value, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return value, err == nil && !math.IsInf(value, 0) && !math.IsNaN(value)
}

// distinct returns a map's fields, and reports those that repeat a key.
func (d *decoder) distinct(n *Node, path string) []Field {
	seen := make(map[string]bool, len(n.Fields))
	return slices.DeleteFunc(slices.Clone(n.Fields), func(f Field) bool {
		repeated := seen[f.Key]
		seen[f.Key] = true
		if repeated && len(d.faults) < maxFaults {
			d.fail(f.Line, path, DuplicateKey,
				"duplicate key "+Quote(f.Key)+": a lenient reader would keep only the last",
				`remove one, or add the missing "- " if it starts another entry of a list`)
		}
		return repeated
	})
}

func (d *decoder) structure(n *Node, v reflect.Value, path string) {
	names, indexes := fieldsOf(v.Type())
	for _, f := range d.distinct(n, path) {
		switch i := slices.Index(names, f.Key); {
		case len(d.faults) >= maxFaults:
		case i < 0:
			d.fail(f.Line, path, UnknownField, "unknown field "+Quote(f.Key), d.suggest(f.Key, names))
			d.faults[len(d.faults)-1].Blank = f.Value.Blank()
		case f.Value.Type != Null:
			d.value(f.Value, v.FieldByIndex(indexes[i]), join(path, f.Key))
		case f.Key == "password":
			// An unquoted password that starts with # or & reads as nothing, and the session would go unsigned.
			d.mismatch(f.Value, join(path, f.Key), "a string", "put the password in quotes, or remove the field")
		}
	}
}

func (d *decoder) suggest(key string, siblings []string) string {
	if near := Closest(key, siblings); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if home := find(d.root, key, ""); home != "" {
		return "did you mean " + home + "? Check the indentation"
	}
	if strings.ContainsRune(key, '\u00a0') {
		return "type plain spaces in place of the no-break spaces"
	}
	return "the fields here are " + strings.Join(siblings, ", ")
}

// find returns the path of a field of that name anywhere in a type.
func find(t reflect.Type, key, path string) string {
	switch {
	case t == nodeType:
	case t.Kind() == reflect.Pointer:
		return find(t.Elem(), key, path)
	case t.Kind() == reflect.Slice:
		return find(t.Elem(), key, path+"[]")
	case t.Kind() == reflect.Struct:
		names, indexes := fieldsOf(t)
		if slices.Contains(names, key) {
			return join(path, key)
		}
		for i, name := range names {
			if home := find(t.FieldByIndex(indexes[i]).Type, key, join(path, name)); home != "" {
				return home
			}
		}
	}
	return ""
}

func fieldsOf(t reflect.Type) (names []string, indexes [][]int) {
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			names, indexes = append(names, name), append(indexes, f.Index)
		}
	}
	return names, indexes
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
