# The part of pugixml's API that `xml_kernels.py` uses, with its C++ containers.
# No other module may cimport this file, because it also compiles the library.

from libcpp.string cimport string
from libcpp.vector cimport vector

ctypedef const unsigned char* BytePointer
ctypedef const char* CharPointer
ctypedef string String
ctypedef vector[string] Strings
ctypedef vector[int] Integers

cdef extern from "Python.h" nogil:
    bint is_unicode_space "Py_UNICODE_ISSPACE"(unsigned int code_point)

cdef extern from "pugixml.hpp" nogil:
    """
    #include <string>
    #include <vector>

    // A dictionary-encoded column: `codes` index `texts`, and -1 is a missing value.
    struct TextColumn {
        std::vector<std::string> texts;
        std::vector<int> codes;
        // A hash table of codes with linear probing. `std::unordered_map` allocates for each text.
        std::vector<int> slots;

        int& find_slot(const std::string& text) {
            unsigned int hash = 2166136261u;  // FNV-1a
            for (unsigned char byte : text) hash = (hash ^ byte) * 16777619u;
            for (size_t index = hash ^ (hash >> 16);; index++) {
                int& slot = slots[index & (slots.size() - 1)];
                if (slot < 0 || texts[slot] == text) return slot;
            }
        }
        void append(const std::string& text) {
            if (4 * texts.size() >= slots.size()) {
                slots.assign(slots.empty() ? 1024 : 4 * slots.size(), -1);
                int code = 0;
                for (const std::string& known_text : texts) find_slot(known_text) = code++;
            }
            int& slot = find_slot(text);
            if (slot < 0) {
                texts.push_back(text);
                slot = static_cast<int>(texts.size()) - 1;
            }
            codes.push_back(slot);
        }
    };
    struct XmlField {
        std::string tag;
        std::vector<std::string> inner_tags;
        TextColumn column;
    };
    struct XmlLevel {
        std::string tag;
        bool keeps_remainder = false;
        std::vector<XmlField> fields;
        std::vector<int> parent_rows;
        TextColumn remainders;
    };

    static bool parse_in_place(pugi::xml_document& document, char* text, size_t size) {
        unsigned int options = pugi::parse_default | pugi::parse_ws_pcdata_single;
        return document.load_buffer_inplace(text, size, options, pugi::encoding_utf8);
    }
    static bool is_element(pugi::xml_node node) { return node.type() == pugi::node_element; }
    """

    cppclass Attribute "pugi::xml_attribute":
        bint empty()
        CharPointer name()
        CharPointer value()
        Attribute next_attribute()

    cppclass Node "pugi::xml_node":
        Node()
        bint empty()
        CharPointer name()
        CharPointer value()
        bint set_name(CharPointer name)
        bint set_value(CharPointer value)
        Attribute first_attribute()
        Node first_child()
        Node next_sibling()
        Node next_sibling(CharPointer name)
        Node child(CharPointer name)

    cppclass Document "pugi::xml_document":
        Node document_element()
        void reset()

    cppclass TextColumn:
        Strings texts
        Integers codes
        void append(const string& text) except +

    cppclass XmlField:
        string tag
        Strings inner_tags
        TextColumn column

    cppclass XmlLevel:
        string tag
        bint keeps_remainder
        vector[XmlField] fields
        Integers parent_rows
        TextColumn remainders

    bint parse_in_place(Document& document, char* text, size_t size)
    bint is_element(Node node)

ctypedef char* OutCharPointer
ctypedef Integers* IntegersPointer
ctypedef TextColumn* ColumnPointer
ctypedef XmlField* FieldPointer
ctypedef XmlLevel* LevelPointer
ctypedef vector[XmlLevel] XmlLevels
