use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

type Row = (u32, String);

const FIELDS: &[Field<Row>] = &[field("i Id", "ID", |row| number(row.0)), field("j Name", "NAME", |row| text(&row.1))];

fn rows() -> Vec<Row> {
    vec![(10, "abcdéf".into()), (9, "x".into())]
}

#[test]
fn both_kinds_of_format() {
    let shown = |layout: Result<Layout<Row>, _>| layout.unwrap().render(&rows(), true);
    assert_eq!(
        shown(Layout::from_letters(FIELDS, "[%.3i|%5j|%#j]")),
        "[ ID|NAME |NAME  ]\n[ 10|abcdé|abcdéf]\n[  9|x    |x     ]\n"
    );
    assert_eq!(shown(Layout::from_names(FIELDS, "id:.3/,NAME:")), " ID/NAME\n 10/abcdéf\n  9/x\n");
}

#[test]
fn numbers_sort_as_numbers() {
    let mut rows = rows();
    Order::read(FIELDS, "i").sort(&mut rows);
    assert_eq!(rows[0].0, 9);
}

#[test]
fn later_keys_break_ties() {
    let mut rows: Vec<Row> = vec![(1, "b".into()), (2, "a".into()), (3, "b".into())];
    let order = Order::read(FIELDS, "+j?-i");
    order.sort(&mut rows);
    assert_eq!((rows.iter().map(|row| row.0).collect(), order.unknown), (vec![2, 3, 1], vec!["?".into()]));
}

#[test]
fn node_lists_sort_by_their_first_node() {
    let cell = |list| nodes(&hostlist::expand(list).unwrap());
    assert!(cell("n9") < cell("n[10-12]") && cell("n[10-12]") < nodes([]));
}

#[test]
fn unknown_columns_leave_the_others_in_place() {
    let shown = |layout: Layout<Row>| (layout.render(&rows()[1..], false), layout.unknown);
    assert_eq!(shown(Layout::from_letters(FIELDS, "%3?|%i%%").unwrap()), ("%3?|9\n".into(), vec!["?".into()]));
    assert_eq!(shown(Layout::from_names(FIELDS, "id:|,hue:|,name:").unwrap()), ("9||x\n".into(), vec!["hue".into()]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_row_stays_one_line_of_plain_text(
        name in "[a\n\r\x1b\u{9b}é]{0,9}",
        format in "(%[.#]?[0-9]{0,6}[ijé]?|Name|[:,%-]|[0-9])*",
    ) {
        let readers = [Layout::from_letters, Layout::from_names];
        for layout in readers.into_iter().flat_map(|read| read(FIELDS, &format)) {
            let table = layout.render(&[(1, name.clone())], false);
            prop_assert_eq!(table.matches(char::is_control).collect::<Vec<_>>(), ["\n"]);
        }
    }

    #[test]
    fn any_order_keeps_every_row(keys in "(cluster|[ij#Pé,+-])*") {
        let mut sorted = rows();
        Order::read(FIELDS, &keys).sort(&mut sorted);
        prop_assert!(sorted.len() == 2 && rows().iter().all(|row| sorted.contains(row)));
    }
}
