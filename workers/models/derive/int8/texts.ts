// Built-in inputs for the text tasks, written for this file. None that calibrates is also used to check.

export const CALIBRATION_TEXTS = [
  'The ferry leaves at a quarter past six, weather permitting.',
  'how do i reset my password',
  'Researchers found that the vaccine cut hospital admissions by 43% among adults over sixty, although the trial was small and has not yet been repeated.',
  'Thanks!',
  "def parse(line): return json.loads(line)['items'][0]",
  'I hated this film; the plot was dull and the acting was worse.',
  'Lisbon is the capital of Portugal and its largest city. It lies on the north bank of the Tagus, where the river meets the Atlantic, and it was rebuilt after the earthquake of 1755.',
  'Order #88213 shipped on 4 March (2 items, $59.90).',
  '"Where have you been all night?" she asked, and he had no answer.',
  'Der Zug nach München hat heute zwanzig Minuten Verspätung.',
  'Best headphones I have ever owned, and the battery lasts all week :)',
  'The tenant shall give the landlord not less than thirty days’ written notice.',
  'What is the difference between a virus and a bacterium?',
  '今天天气很好,我们去公园散步吧。',
  'Shares fell sharply on Tuesday after the central bank raised interest rates for the third time this year, and analysts warned of more to come.',
  'Whisk the eggs with sugar, fold in the flour, and bake for 25 minutes.',
];

/** Each query has documents that answer it well, in part, and not at all, so that their order means something. */
export const CHECK_SEARCHES = [
  {
    query: 'why do leaves change colour in autumn',
    documents: [
      'As the days shorten, trees stop making chlorophyll, and the yellow and orange pigments that it hid begin to show in the leaves.',
      'Maples turn a wonderful red in autumn, and the hills are a joy to walk in.',
      'Raking wet leaves is a miserable job that I put off every year.',
      'Evergreens keep their needles through the winter.',
      'The paint changed colour within a month, which is simply not acceptable.',
      'Error 502: bad gateway.',
    ],
  },
  {
    query: 'Can I get a refund for a cancelled flight?',
    documents: [
      'If the airline cancels your flight, you are entitled to a full refund within seven days, or to a seat on the next departure.',
      'They cancelled my flight, lost my bag and never answered the phone. Appalling.',
      'The shop gave me a refund at once, and the staff could not have been kinder.',
      'Flights to Oslo depart from Terminal 2.',
      'You can cancel your subscription at any time under Settings > Billing.',
      'La soupe était froide et le serveur était désagréable.',
    ],
  },
  {
    query: 'symptoms of iron deficiency',
    documents: [
      'People who lack iron often feel tired and short of breath, and may have pale skin, cold hands and brittle nails.',
      'Lentils, spinach and red meat are excellent sources of iron.',
      'The symptoms of flu include a fever, aching muscles and a dry cough.',
      'This iron leaks, and it ruined my favourite shirt.',
      'A deficiency of vitamin D can weaken the bones.',
      'What a brilliant goal!',
    ],
  },
  {
    query: 'How does a database index speed up a query?',
    documents: [
      'An index keeps the values of a column in a sorted tree, so the database can find matching rows in a few steps instead of reading the whole table. The price is paid on every write, which must update the tree too.',
      'CREATE INDEX users_email ON users (email);',
      'Our queries are painfully slow since the upgrade, and nobody knows why.',
      'The price index rose by 0.4% in June.',
      'She sped up the hill, laughing, with the dog at her heels.',
      'A warm, clever and moving novel that I did not want to end.',
    ],
  },
];
