package hook

// Reads values as the type that a hook asks for. Heat does not coerce inputs, and turns undeclared
// ones into strings. Errors name the member and the type but never the value, which may be a password.

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf16"
)

func member(target reflect.Value, members map[string]any, name string) error {
	value, present := members[name]
	if !present && target.Kind() != reflect.Pointer && target.Kind() != reflect.Interface {
		return fmt.Errorf("`%s` is missing", name)
	}
	return convert(target, "`"+name+"`", value)
}

// isUnset knows that Heat gives an unset input the empty string.
func isUnset(value any) bool { return value == nil || value == "" }

func convert(target reflect.Value, label string, value any) error {
	switch target.Addr().Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return strictly(target, label, value)
	}
	switch target.Kind() {
	case reflect.Pointer:
		if isUnset(value) {
			return nil
		}
		target.Set(reflect.New(target.Type().Elem()))
		return convert(target.Elem(), label, value)
	case reflect.Interface:
		return strictly(target, label, value)
	case reflect.String:
		target.SetString(text(value))
		return nil
	case reflect.Slice:
		return convertSlice(target, label, value)
	case reflect.Map, reflect.Struct:
		members, ok := shaped[map[string]any](decoded(value))
		if !ok {
			return fmt.Errorf("%s must be an object", label)
		} else if target.Kind() == reflect.Map {
			return convertMap(target, members)
		}
		return convertStruct(target, members)
	}
	if value = decoded(value); value == nil {
		// encoding/json would leave a zero here.
		return fmt.Errorf("%s must be %s", label, target.Type())
	}
	return strictly(target, label, value)
}

func convertSlice(target reflect.Value, label string, value any) error {
	if list, ok := value.(string); ok && strings.HasPrefix(list, "[") {
		value = decoded(list)
	}
	if list, ok := value.(string); ok {
		items := []any{}
		for item := range strings.SplitSeq(list, ",") {
			if list != "" {
				items = append(items, strings.TrimSpace(item))
			}
		}
		value = items
	}
	items, ok := shaped[[]any](value)
	if !ok {
		return fmt.Errorf("%s must be a list", label)
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for index, item := range items {
		if err := convert(target.Index(index), "each item of "+label, item); err != nil {
			return err
		}
	}
	return nil
}

func convertMap(target reflect.Value, members map[string]any) error {
	target.Set(reflect.MakeMap(target.Type()))
	for name := range members {
		key, value := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
		if err := convert(key, "each key", name); err != nil {
			return err
		}
		if err := member(value, members, name); err != nil {
			return err
		}
		target.SetMapIndex(key, value)
	}
	return nil
}

func convertStruct(target reflect.Value, members map[string]any) error {
	for index := range target.NumField() {
		field := target.Type().Field(index)
		name, flags, _ := strings.Cut(field.Tag.Get("json"), ",")
		var err error
		switch {
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct:
			err = convertStruct(target.Field(index), members)
		case field.IsExported() && name != "-":
			if name == "" {
				name = strings.ToLower(field.Name)
			}
			if !strings.Contains(flags, "omit") || !isUnset(members[name]) {
				err = member(target.Field(index), members, name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func strictly(target reflect.Value, label string, value any) error {
	if unmarshal(marshal(value), target.Addr().Interface()) != nil {
		return fmt.Errorf("%s must be %s", label, target.Type())
	}
	return nil
}

// shaped returns value as a T, also when a test gave it as some other Go type of that shape.
func shaped[T any](value any) (T, bool) {
	result, ok := value.(T)
	return result, ok || value != nil && unmarshal(marshal(value), &result) == nil
}

// decoded turns text that holds JSON into that JSON.
func decoded(value any) any {
	if source, ok := value.(string); ok {
		if source = strings.TrimSpace(source); source == "True" || source == "False" {
			return source == "True"
		}
		var parsed any
		if json.Valid([]byte(source)) && unmarshal(source, &parsed) == nil {
			return parsed
		}
	}
	return value
}

var stringOrSeparator = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[,:]`)

// text is a string as it is, null as nothing, and all else as JSON in the Python agent's spelling.
func text(value any) string {
	if plain, ok := value.(string); ok || value == nil {
		return plain
	}
	spaced := stringOrSeparator.ReplaceAllStringFunc(marshal(value), func(token string) string {
		if len(token) == 1 {
			return token + " "
		}
		return token
	})
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(spaced)) {
		if unit <= '~' {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}

// marshal returns "" for a value that has no JSON.
func marshal(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return ""
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// unmarshal keeps every digit of a number.
func unmarshal(source string, target any) error {
	decoder := json.NewDecoder(strings.NewReader(source))
	decoder.UseNumber()
	return decoder.Decode(target)
}
